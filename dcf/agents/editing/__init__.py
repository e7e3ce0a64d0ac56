"""An agent's request as interventions change it, with one file for each API."""

from dcf.agents.editing.base import Editable
from dcf.agents.editing.chat import ChatRequest
from dcf.agents.editing.messages import MessagesRequest
from dcf.agents.editing.responses import ResponsesRequest
from dcf.apis.chat import Chat
from dcf.apis.messages import Messages
from dcf.apis.responses import Responses

EDITABLE: dict[str, type[Editable]] = {
    Chat.path: ChatRequest,
    Responses.path: ResponsesRequest,
    Messages.path: MessagesRequest,
}

"""The APIs that the endpoint serves. To add one, write its `Api` in a file and list it here."""

from dcf.agents.wire.api import Api
from dcf.agents.wire.chat import Chat
from dcf.agents.wire.embeddings import Embeddings
from dcf.agents.wire.messages import Messages, MessagesCount
from dcf.agents.wire.responses import Responses, ResponsesCount

APIS: dict[str, Api] = {
    api.path: api
    for api in (Chat(), Responses(), ResponsesCount(), Messages(), MessagesCount(), Embeddings())
}

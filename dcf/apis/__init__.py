"""The APIs that dcf serves and reads. To add one, write its class in a file and list it here."""

from dcf.apis.base import Api, ConversationApi
from dcf.apis.chat import Chat
from dcf.apis.embeddings import Embeddings
from dcf.apis.messages import Messages, MessagesCount
from dcf.apis.responses import Responses, ResponsesCount

APIS: dict[str, Api] = {
    api.path: api
    for api in (Chat(), Responses(), ResponsesCount(), Messages(), MessagesCount(), Embeddings())
}
REPLY_APIS: dict[str, ConversationApi] = {
    path: api
    for path, api in APIS.items()
    if isinstance(api, ConversationApi) and api.purpose == "reply"
}
"""The APIs in which a model writes a reply. Interventions change only their requests."""

"""The APIs that the endpoint serves. To add one, write its `Api` in a file and list it here."""

from dcf.apis.base import Api
from dcf.apis.chat import Chat
from dcf.apis.embeddings import Embeddings
from dcf.apis.messages import Messages, MessagesCount
from dcf.apis.responses import Responses, ResponsesCount

APIS: dict[str, Api] = {
    api.path: api
    for api in (Chat(), Responses(), ResponsesCount(), Messages(), MessagesCount(), Embeddings())
}

"""The table of endpoints, and what an endpoint is given."""

from dataclasses import dataclass, field
from urllib.parse import urlencode

from werkzeug.routing import Map, Rule

REPO = "/repos/{owner}/{repo}"
URLS = Map(merge_slashes=False)
_CONVERTERS = {"ref": "path:", "path": "path:", "name": "path:", "issue_number": "int:"}


@dataclass(frozen=True)
class Endpoint:
    template: str  # as in the OpenAPI description
    needs: str  # "app" for the JWT, "issues:write" and the like, "nothing", or "web" for what is not in the API
    function: object


@dataclass
class Reply:
    status: int
    body: object = None  # JSON, or bytes
    headers: dict = field(default_factory=dict)


class ApiError(Exception):
    def __init__(self, status, message, headers=None, detail=None):
        body = {"message": message, "documentation_url": "https://docs.github.com/rest", "status": str(status)}
        if detail:
            body["errors"] = [{"resource": "Request", "code": "custom", "message": detail}]
        self.reply = Reply(status, body, headers or {})


@dataclass
class Call:
    github: object
    request: object
    json: object
    token: object = None
    repo: object = None

    @property
    def shapes(self):
        return self.github.shapes

    def page(self, items, shape):
        size, page = min(self.request.args.get("per_page", 30, int), 100), self.request.args.get("page", 1, int)
        more = self.next_link(page=page + 1) if len(items) > page * size else {}
        if more and self.github.names_last_page:
            more["Link"] += ", " + self.next_link(page=-(-len(items) // size))["Link"].replace('"next"', '"last"')
        return Reply(200, [shape(item) for item in items[(page - 1) * size : page * size]], more)

    def next_link(self, **query):
        return {"Link": f'<{self.request.base_url}?{urlencode({**self.request.args, **query})}>; rel="next"'}


def route(method, template, needs):
    def register(function):
        parts = [part.strip("{}") if part.startswith("{") else None for part in template.split("/")]
        pattern = template.format(
            **{
                name: f"<{'int:' if name.endswith('_id') else _CONVERTERS.get(name, '')}{name}>"
                for name in parts
                if name
            }
        )
        URLS.add(Rule(pattern, methods=[method], endpoint=Endpoint(template, needs, function)))
        return function

    return register


def found(value):
    if value is None:
        raise ApiError(404, "Not Found")
    return value

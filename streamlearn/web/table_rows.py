"""POST /tables/NAME: adds rows to a table, and answers once they are stored."""

import asyncio

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from streamlearn.config.deployment import Deployment
from streamlearn.config.operation import Http
from streamlearn.runtime.status import Statuses
from streamlearn.text.wording import quote
from streamlearn.web.bodies import BadBody, Body, receive_body, split_body
from streamlearn.web.guard import refusal


class TableRows:
    def __init__(self, http: Http, deployment: Deployment, statuses: Statuses) -> None:
        self._http = http
        self._statuses = statuses
        self._names = {name for name, table in deployment.tables.items() if table.is_posted}

    async def post(self, request: Request) -> Response:
        name = request.path_params["name"]
        if name not in self._names:
            return refusal(404, f"There is no table {quote(name)} with `source: {{type: http}}`.")
        try:
            body = split_body(await receive_body(request.receive, self._http.max_body))
            faults = await self._store(name, body)
        except BadBody as refused:
            response = refusal(refused.status, str(refused))
            if refused.status in (429, 503):
                response.headers["Retry-After"] = "1"
            return response
        answers = [
            {"error": faults[row]} if row in faults else {"accepted": True}
            for row in range(len(body.items))
        ]
        return JSONResponse(answers if body.is_list else answers[0], 422 if faults else 200)

    async def _store(self, name: str, body: Body) -> dict[int, str]:
        status = self._statuses.get(None)
        problem = status.outage() if status else "starting"
        if problem or not (status and status.tables):
            raise BadBody(503, f"The stream takes no rows just now: {problem}.")
        if (waiting := status.tables.waiting_posts) >= self._http.max_waiting:
            raise BadBody(429, f"{waiting} rows await answers (http.max_waiting).")
        stored = asyncio.wrap_future(status.tables.post(name, [item.value for item in body.items]))
        try:
            return await asyncio.wait_for(asyncio.shield(stored), self._http.timeout)
        except TimeoutError:
            raise BadBody(
                503, "No answer came in time (http.timeout). The rows may yet be taken."
            ) from None

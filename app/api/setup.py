"""/uploads, and an asset's backfill, suggestions and trials."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Request
from fastapi.concurrency import run_in_threadpool

from faultwatch.app import limits, schemas
from faultwatch.app.actions import baselines
from faultwatch.app.api.access import Admin, Viewer
from faultwatch.app.api.parameters import From, PathName, To
from faultwatch.app.assets import records as assets
from faultwatch.app.errors import UnavailableError
from faultwatch.app.setup import suggestions, trials
from faultwatch.app.setup.uploads import Uploads
from faultwatch.app.times import parse_range
from faultwatch.app.training.workers import Workers

router = APIRouter(tags=["set-up"])


def _uploads(request: Request) -> Uploads:
    return request.app.state.uploads


Known = Annotated[Uploads, Depends(_uploads)]
Key = Annotated[str, Path(max_length=64)]
_BYTES = {"requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string"}}}}}


@router.post("/uploads", status_code=201, response_model=schemas.Upload)
def begin_upload(_: Admin, uploads: Known) -> Any:
    return uploads.create().view()


@router.put("/uploads/{id}/data", response_model=schemas.Upload, openapi_extra=_BYTES)
async def send_part(
    request: Request,
    _: Admin,
    uploads: Known,
    id: Key,
    offset: Annotated[int, Query(ge=0, le=limits.UPLOAD_BYTES)] = 0,
) -> Any:
    """The file's next bytes, at most 1 MiB at a time."""
    return (await run_in_threadpool(uploads.append, id, offset, await request.body())).view()


@router.post("/uploads/{id}/read", status_code=202, response_model=schemas.Upload)
def read_upload(_: Admin, uploads: Known, id: Key, how: schemas.HowToRead) -> Any:
    """Read and check the whole file, and store nothing. It can be read again with other options."""
    return uploads.read(id, how).view()


@router.post("/uploads/{id}/load", status_code=202, response_model=schemas.Upload)
def load_upload(caller: Admin, uploads: Known, id: Key, where: schemas.WhereToLoad) -> Any:
    """Store it as history. One new asset then waits for a baseline to be chosen, or for live readings."""
    return uploads.load(id, where, caller.identity.name).view()


@router.get("/uploads/{id}", response_model=schemas.Upload)
def get_upload(_: Admin, uploads: Known, id: Key) -> Any:
    return uploads.get(id).view()


@router.delete("/uploads/{id}", status_code=204)
def delete_upload(_: Admin, uploads: Known, id: Key) -> None:
    uploads.delete(id)


@router.get("/assets/{asset}/suggestions", response_model=schemas.Suggestions)
def get_suggestions(caller: Viewer, asset: PathName, start: From = None, end: To = None) -> Any:
    """Context sensors and `running_when`, from the names and from the readings of this range."""
    with caller.read() as tx:
        found = assets.load(tx, asset)
        return suggestions.suggest(tx, found, *parse_range(start, end, found.settings.timezone))


@router.post("/assets/{asset}/trials", response_model=schemas.Trial)
async def try_baseline(
    request: Request, caller: Admin, asset: PathName, trial: schemas.NewTrial
) -> Any:
    """What the model would alarm on in the other readings, with this range as the baseline. It changes nothing."""

    def check() -> None:
        with caller.read() as tx:
            assets.load(tx, asset)

    await run_in_threadpool(check)
    async with request.app.state.trial_lock:
        workers = Workers(1, None)
        try:
            future = workers.executor.submit(trials.run, caller.runtime.db.location, asset, trial)
            async with asyncio.timeout(caller.runtime.settings.training_timeout):
                return await asyncio.wrap_future(future)
        except TimeoutError:
            raise UnavailableError(
                "The trial took too long. Try again when the service is less busy."
            ) from None
        finally:
            await run_in_threadpool(workers.reset)


@router.post("/assets/{asset}/backfill", status_code=204)
def begin_backfill(caller: Admin, asset: PathName) -> None:
    """History follows: fit no first model until a baseline is pinned, or live readings come."""
    with caller.write() as tx:
        baselines.await_choice(tx, asset)

"""/tokens"""

import time
from typing import Any

from fastapi import APIRouter

from faultwatch.app import schemas, tokens
from faultwatch.app.api.access import Admin
from faultwatch.app.api.parameters import PathName

router = APIRouter(prefix="/tokens", tags=["tokens"])


@router.post("", status_code=201, response_model=schemas.MadeToken)
def create_token(caller: Admin, new: schemas.NewToken) -> Any:
    """The answer holds the token, which is never shown again."""
    caller.runtime.keyring.refuse_configured(new.name)
    with caller.write() as tx:
        secret = tokens.create(tx, new.name, new.role, tuple(new.assets or ()))
    return {
        "name": new.name,
        "role": new.role,
        "assets": new.assets or [],
        "created": tx.now,
        "token": secret,
    }


@router.get("", response_model=schemas.Page[schemas.Token])
def list_tokens(caller: Admin) -> Any:
    """Those that are set in the environment are not listed."""
    with caller.read() as tx:
        return {"items": [row._mapping for row in tokens.listing(tx)], "next": None}


@router.delete("/{name}", status_code=204)
def revoke_token(caller: Admin, name: PathName) -> None:
    """With the dashboard sessions that it opened. The last administrator's cannot be revoked."""
    with caller.write() as tx:
        tokens.revoke(tx, name, keep_an_admin=caller.runtime.settings.admin_token is None)
    time.sleep(tokens.CACHE_SECONDS)  # by then every replica has forgotten it

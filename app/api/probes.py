"""/health, /ready and /metrics"""

from collections.abc import Iterator

import sqlalchemy as sa
from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from faultwatch.app.api.access import Viewer
from faultwatch.app.db.database import Database, Tx
from faultwatch.app.db.tables import alarms, assets, models, outbox
from faultwatch.app.errors import UnavailableError
from faultwatch.app.times import SECOND

router = APIRouter(tags=["operations"])


@router.get("/health")
async def health() -> dict[str, str]:
    """The process is alive."""
    return {"name": "faultwatch", "status": "pass"}


@router.get("/ready")
def ready(request: Request) -> dict[str, str]:
    """The database takes writes."""
    request.app.state.runtime.db.probe()
    return {"name": "faultwatch", "status": "pass"}


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(caller: Viewer) -> Response:
    """For Prometheus."""
    fleet = CollectorRegistry(auto_describe=False)
    fleet.register(_Fleet(caller.runtime.db))
    return Response(generate_latest() + generate_latest(fleet), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Fleet(Collector):
    """The state of the whole fleet, read at each scrape: the same from every replica."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            with self._db.read() as tx:
                gauges = list(_gauges(tx))
        except UnavailableError:
            gauges = []
        yield _gauge("database_up", "1 if the database answers.", bool(gauges))
        yield from gauges


def _gauges(tx: Tx) -> Iterator[GaugeMetricFamily]:
    count, active = (
        sa.func.count,
        (models.c.asset_id == assets.c.id) & (models.c.version == assets.c.model),
    )
    total, modelled, due, failed, oldest, newest, widest, settling = tx.conn.execute(
        sa.select(
            count(),
            count(assets.c.model),
            count().filter(assets.c.wanted > assets.c.trained),
            count(assets.c.training_error),
            sa.func.min(models.c.created),
            sa.func.max(models.c.created),
            sa.func.max(models.c.sigma_ratio),
            count().filter(models.c.sigma_ratio > 1),
        ).select_from(assets.outerjoin(models, active))
    ).one()
    yield _gauge("assets", "Assets.", total)
    yield _gauge("assets_without_model", "Assets that are warming up.", total - modelled)
    yield _gauge("trainings_due", "Assets that wait for a retrain, or are in one.", due)
    yield _gauge("assets_training_failed", "Assets whose last fit failed.", failed)
    yield _gauge("sigma_ratio_max", "The highest σ(n)/σ₀ in any active model.", widest or 1)
    yield _gauge(
        "assets_settling", "Assets with a new sensor whose σ(n) is still tightening.", settling
    )
    age = GaugeMetricFamily(
        "faultwatch_model_age_seconds", "The age of active models.", labels=["which"]
    )
    for which, created in (("oldest", oldest), ("newest", newest)):
        age.add_metric([which], (tx.now - (created or tx.now)) / SECOND)
    yield age

    standing = (
        sa.select(alarms.c.kind, count()).where(alarms.c.end_time.is_(None)).group_by(alarms.c.kind)
    )
    counts = dict(tx.conn.execute(standing).all())
    family = GaugeMetricFamily("faultwatch_alarms_active", "Active alarms.", labels=["kind"])
    for kind in ("anomaly", "limit", "silent", "stuck", "unfamiliar"):
        family.add_metric([kind], counts.get(kind, 0))
    yield family

    queued, since = tx.conn.execute(sa.select(count(), sa.func.min(outbox.c.created))).one()
    yield _gauge("notifications_queued", "Notifications not yet delivered.", queued)
    yield _gauge(
        "notification_wait_seconds",
        "The age of the oldest of them.",
        (tx.now - (since or tx.now)) / SECOND,
    )


def _gauge(name: str, text: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"faultwatch_{name}", text, value=value)

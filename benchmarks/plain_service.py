"""The baseline: one FastAPI endpoint, a pydantic model, an ORM row a reading, and scikit-learn."""

import os
from datetime import datetime

import numpy as np
import sqlalchemy as sa
from fastapi import FastAPI
from pydantic import BaseModel
from sklearn.svm import OneClassSVM
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column


class Base(DeclarativeBase):
    pass


class Row(Base):
    __tablename__ = "readings"
    id: Mapped[int] = mapped_column(primary_key=True)
    asset: Mapped[str]
    time: Mapped[datetime]
    values: Mapped[dict[str, float]] = mapped_column(sa.JSON)
    score: Mapped[float]


class Reading(BaseModel):
    asset: str
    time: datetime
    values: dict[str, float]


def plain_model() -> OneClassSVM:
    """About 400 support vectors."""
    return OneClassSVM(nu=0.1).fit(np.random.default_rng(0).standard_normal((3900, 8)))


def create() -> FastAPI:
    engine = sa.create_engine(
        f"sqlite:///{os.environ['PLAIN_DATABASE']}", connect_args={"timeout": 60}
    )
    with engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode=WAL")
    Base.metadata.create_all(engine)
    model, app = plain_model(), FastAPI()

    @app.post("/readings")
    def post(body: Reading | list[Reading]) -> dict[str, list[float]]:
        readings = body if isinstance(body, list) else [body]
        scores = model.decision_function([list(r.values.values()) for r in readings]).tolist()
        with Session(engine) as session, session.begin():
            session.add_all(Row(**dict(r), score=s) for r, s in zip(readings, scores, strict=True))
        return {"scores": scores}

    return app

FROM python:3.14-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY app app
COPY migrations migrations
COPY models models
RUN python -m venv /opt/faultwatch && /opt/faultwatch/bin/pip install --no-cache-dir -c constraints.txt ".[postgres,parquet]"

FROM python:3.14-slim
COPY --from=build /opt/faultwatch /opt/faultwatch
RUN useradd --uid 10001 --no-create-home faultwatch && install -d -o faultwatch /data
ENV NUMBA_CACHE_DIR=/data/compiled
ENV PATH=/opt/faultwatch/bin:$PATH FAULTWATCH_HOST=0.0.0.0 FAULTWATCH_PORT=8000 FAULTWATCH_DATABASE=/data/faultwatch.db
USER faultwatch
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import os, urllib.request as r; r.urlopen(f\"http://127.0.0.1:{os.environ['FAULTWATCH_PORT']}/ready\")"]
ENTRYPOINT ["faultwatch"]
CMD ["serve"]

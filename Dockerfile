FROM python:3.12-slim AS build
RUN python -m venv /opt/plaza
WORKDIR /src
COPY requirements/run.txt requirements/run.txt
RUN /opt/plaza/bin/pip install --no-cache-dir --require-hashes --no-deps -r requirements/run.txt
COPY . .
RUN /opt/plaza/bin/pip install --no-cache-dir --no-deps --no-build-isolation .

FROM python:3.12-slim
RUN useradd --system --create-home --uid 10001 plaza && install -d -o plaza -m 700 /data
COPY --from=build /opt/plaza /opt/plaza
ENV PATH=/opt/plaza/bin:$PATH PLAZA_DATA_DIR=/data HF_HOME=/data/models PYTHONUNBUFFERED=1
USER plaza
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/healthz', timeout=5)"]
CMD ["plaza", "serve", "--host", "0.0.0.0", "--port", "8000"]

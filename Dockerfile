FROM python:3.14-slim-bookworm AS build

# PyPI's torch for x86-64 brings gigabytes of CUDA libraries; the replay runs on the CPU.
ARG TORCH_INDEX_URL=https://download.pytorch.org/whl/cpu
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PATH=/opt/venv/bin:$PATH
WORKDIR /src

# A layer of its own, so that a change to the code does not download torch again.
COPY constraints.txt ./
RUN python -m venv /opt/venv \
    && pip install --index-url "$TORCH_INDEX_URL" --constraint constraints.txt torch

COPY . .
RUN pip install --constraint constraints.txt ".[torch]"


FROM python:3.14-slim-bookworm

RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data --shell /usr/sbin/nologin doctor \
    && install -d -o doctor -g doctor -m 700 /data
COPY --from=build /opt/venv /opt/venv

ENV PATH=/opt/venv/bin:$PATH HOST=0.0.0.0 PORT=3000 DATA_DIR=/data
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 3000

HEALTHCHECK --interval=30s --timeout=10s --start-period=30s \
    CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['PORT']), timeout=8); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]

ENTRYPOINT ["inplace-doctor"]
CMD ["serve"]

# From the checkout's root: docker build -f deploy/Dockerfile -t postgate .
FROM python:3.13-slim AS build
ARG EXTRAS=email,irc,traces,xmpp
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY postgate postgate
RUN python -m venv /opt/postgate && /opt/postgate/bin/pip install --no-cache-dir ".[${EXTRAS}]"

FROM python:3.13-slim
RUN useradd --uid 10001 --user-group --create-home --home-dir /var/lib/postgate postgate
COPY --from=build /opt/postgate /opt/postgate
ENV PATH=/opt/postgate/bin:$PATH \
    POSTGATE_HOME=/var/lib/postgate \
    POSTGATE_HTTP__HOST=0.0.0.0 \
    POSTGATE_HTTP__PORT=8470 \
    POSTGATE_LOG_FORMAT=json
USER 10001:10001
# A postgate.yaml that is mounted here is found.
WORKDIR /etc/postgate
EXPOSE 8470
HEALTHCHECK --start-period=30s --interval=15s --timeout=5s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8470); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["postgate"]
CMD ["run"]

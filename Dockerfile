FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/toolveil \
    && /opt/toolveil/bin/pip install --no-cache-dir "/source[server,postgres]"

FROM python:3.11-slim
COPY --from=build /opt/toolveil /opt/toolveil
# Mount /safe only for `audit move-key /safe`, which must run before the first start.
RUN install -d -m 700 -o 10001 -g 10001 /data /safe
ENV PATH=/opt/toolveil/bin:$PATH TOOLVEIL_HOME=/data
USER 10001:10001
# The encryption keys, and without PostgreSQL the database too.
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=30s CMD ["python", "-c", "import http.client, sys; c = http.client.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["toolveil"]
CMD ["serve", "--host", "0.0.0.0"]

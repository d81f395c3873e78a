FROM python:3.12-slim

# Generic code runs on any host, so the kernels compiled here are never compiled again.
ENV NUMBA_CACHE_DIR=/opt/kernels NUMBA_CPU_NAME=generic PYTHONUNBUFFERED=1

COPY pyproject.toml constraints.txt README.md /src/
COPY streamlearn /src/streamlearn
COPY plugins /src/plugins
RUN pip install --no-cache-dir -c /src/constraints.txt '/src[avro,confluent,protobuf,s3]' \
 && useradd --uid 1000 --create-home streamlearn \
 && install -d -o streamlearn /state /opt/kernels

USER 1000
RUN streamlearn compile
COPY configs /configs
VOLUME /state
EXPOSE 8080
ENTRYPOINT ["streamlearn"]
CMD ["--help"]

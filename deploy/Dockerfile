# From the repository's root: docker build -f deploy/Dockerfile -t brinell .
FROM python:3.12-slim AS build
RUN python -m venv /opt/brinell
ENV PATH=/opt/brinell/bin:$PATH
# First and by itself, or pip would bring the build with gigabytes of CUDA.
RUN pip install --no-cache-dir --index-url https://download.pytorch.org/whl/cpu torch==2.16.0
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source
# Beside the code. They suit this kind of processor, and another compiles its own into /data.
RUN brinell compile

FROM python:3.12-slim
COPY --from=build /opt/brinell /opt/brinell
RUN useradd --uid 10001 --home-dir /data --create-home brinell
ENV PATH=/opt/brinell/bin:$PATH XDG_CACHE_HOME=/data/.cache
USER 10001
WORKDIR /data
EXPOSE 9810 9910
ENTRYPOINT ["brinell"]

# torch's Linux wheels bring CUDA with them, so one image serves both:
#   docker build -t soundbench .
#   docker run --gpus all -v "$PWD:/workspace" soundbench run --dataset demo --quick --weights none
# Leave out --gpus to run on the CPU.
FROM python:3.14-slim

COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[ray]" && rm -rf /source

# The caches live in the mounted folder, so they outlast the container and suit any --user.
ENV BENCH_CACHE=/workspace/.cache/soundbench HF_HOME=/workspace/.cache/huggingface \
    MPLCONFIGDIR=/tmp/matplotlib USER=soundbench
WORKDIR /workspace
ENTRYPOINT ["bench"]

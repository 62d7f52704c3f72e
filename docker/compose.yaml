# docs/install.md shows how to use this file.
name: yolofw

x-runs: &runs
  type: bind
  source: ${RUNS:-../runs}
  target: /workspace/runs
  bind:
    create_host_path: false # Docker would make it for root, and the container could not write there

x-image: &image
  image: yolofw
  pull_policy: build
  build:
    context: ..
    dockerfile: docker/Dockerfile
    args:
      TORCH_INDEX: ${TORCH_INDEX:-}
  user: ${RUN_AS:-1000:1000}
  init: true

x-trainer: &trainer
  <<: *image
  shm_size: 8gb # the ranks of a run on several GPUs talk through it; Docker's default is 64 MB
  stop_grace_period: 2m # a run saves its state on SIGTERM
  volumes:
    - *runs
    - ${DATA:-data}:/data:ro
    - home:/home/yolofw

services:
  cpu:
    <<: *trainer
    profiles: [cpu]

  gpu:
    <<: *trainer
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

  tensorboard:
    <<: *image
    entrypoint: [tensorboard]
    command: [--logdir=/workspace/runs, --host=0.0.0.0, --port=6006]
    ports:
      - 127.0.0.1:6006:6006 # it has no login, so other machines must not reach it
    volumes:
      - <<: *runs
        read_only: true

volumes:
  data: # empty, where DATA names no folder
  home: # caches

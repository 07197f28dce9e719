# A web chat with the scripted agent. Replace both with your own.
channels:
  web:
    platform: web
agents:
  main:
    kind: demo

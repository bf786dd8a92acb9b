# A small flavor to start from. Its "datastore" keeps each key as a file on one member, and so needs
# only a shell, and only works on one machine. Try it: ebb flavor test DIR
name: starter
summary: Keys as files, each on one member

# The program gets the step as its argument. ebb does without the steps that are not listed.
hook: hook
steps: [observe, join, canLeave, drain, undrain, leave, hasLeft, snapshot, verifySnapshot, restore]

settings:
  batch: {type: number, default: 10, live: true, help: how many keys one call of the drain moves}

volumes: [data]
units:
  server:
    command: [sh, "{{.Files}}/server"]
    files:
      server: {from: server}

cluster:
  founding: one # or together
  joinWhen: up  # or started
  leaveBy: call # or stopping
  settleFor: 1s

test:
  size: 3
  write: [./client, write]
  verify: [./client, verify]

#!/bin/sh
# Installs and tests the Node project in the current folder, in the box `ci`. Ends with the tests' status.
docker run --rm --runtime agent-box --annotation io.agent-box.box=ci -v "$PWD:/work" -w /work \
    node:22 sh -c 'npm install && npm test'
status=$?
sudo agent-box logs ci --denied
exit $status

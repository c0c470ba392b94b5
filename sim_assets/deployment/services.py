"""The program that `ui` starts: `dagster dev`, whose webserver is `webserver.py`. It takes that command's options."""

import sys

from sim_assets.deployment.dagster_internals import run_dev

if __name__ == "__main__":
    run_dev(sys.argv[1:], webserver_module="sim_assets.deployment.webserver")

#!/bin/bash
# Runs in the machine, and reports on its second serial port.
exec >/dev/ttyS1 2>&1
stty -F /dev/ttyS1 raw cols 110
mapfile -t arguments <arguments
python3 -m pytest -v --no-header --color=no --tb=short -o console_output_style=classic -p no:cacheprovider "${arguments[@]}"
echo "pytest exited with $?"
stty -F /dev/ttyS1 raw # returns once the output has left the port

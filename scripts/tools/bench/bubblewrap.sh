# With the two other programs that sandbox-runtime calls.
from_conda bubblewrap socat ripgrep

"""`python -m edgecap`, which is also how torchrun starts it."""

from edgecap.cli import main

main()

"""Everything that depends on the wearer's language. English is the only one."""

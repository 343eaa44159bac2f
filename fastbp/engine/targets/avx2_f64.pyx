include "../entry.pxi"

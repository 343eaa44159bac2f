include "../bindings/entry.pxi"

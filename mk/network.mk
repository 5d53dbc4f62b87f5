# nghttp2 is linked statically, so that a task which speaks no HTTP/2 does not wait for it to load.
HOST_LIBS += -l:libnghttp2.a

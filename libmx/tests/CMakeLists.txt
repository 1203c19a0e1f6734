file(GLOB sources CONFIGURE_DEPENDS *.cc)

// Stand-ins that let the library load until the loader and the exporters are in.
#define PENDING(name, result)                                                                                          \
    __attribute__((weak)) int name(void) { return result; }
PENDING(cp_export_check_suffix, 0)
PENDING(cp_export_is_native, 1)
PENDING(cp_export, 7) PENDING(cp_report, 7) PENDING(cprof_profile_destroy, 7) PENDING(cprof_profile_save, 7)
    PENDING(cp_profile_parse, 7)

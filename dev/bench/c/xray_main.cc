// Linked with --wrap=main. If XRAY_OPTIONS is set, records the whole run in
// XRay's flight-data mode, with room for every call.
#include <cstdlib>
#include <xray/xray_interface.h>
#include <xray/xray_log_interface.h>

extern "C" int __real_main(int argc, char **argv);

extern "C" int __wrap_main(int argc, char **argv)
{
    if (!std::getenv("XRAY_OPTIONS"))
        return __real_main(argc, argv);
    const char *settings = "buffer_size=1048576:buffer_max=1024:func_duration_threshold_us=0:"
                           "grace_period_ms=0";
    if (__xray_log_select_mode("xray-fdr") != XRAY_REGISTRATION_OK ||
        __xray_log_init_mode("xray-fdr", settings) != XRAY_LOG_INITIALIZED ||
        __xray_patch() != SUCCESS)
        std::abort();
    int status = __real_main(argc, argv);
    if (__xray_log_finalize() != XRAY_LOG_FINALIZED || __xray_log_flushLog() != XRAY_LOG_FLUSHED)
        std::abort();
    return status;
}

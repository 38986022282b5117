add_custom_target(checks)

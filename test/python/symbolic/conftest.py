from testing.fake_driver import device, gpu, no_real_driver, torch  # noqa: F401

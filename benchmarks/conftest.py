from .machine import describe


def pytest_benchmark_update_machine_info(machine_info):
    machine_info["twinprop"] = describe()


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(", ".join(f"{key} {value}" for key, value in describe().items()))

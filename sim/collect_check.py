from flowtruth.sim.collect.check import try_browser as try_browser

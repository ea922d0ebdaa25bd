from flowtruth.sim.collect.stage import play as play
from flowtruth.sim.collect.stage import prepare as prepare
from flowtruth.sim.collect.stage import refine as refine

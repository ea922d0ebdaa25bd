"""Limit a site's video and not its chat, in a real browser.

The arm `model` needs a model that tells the services apart. The arm `none` gives the flows for one:

    flowtruth run video_not_chat --seed 100 --out lesson
    flowtruth train lesson --label service --method stream --out services.model
    flowtruth run video_not_chat --arms none,model --model services.model
"""

from flowtruth import Policy, Rule, Scenario, Tab, apps
from flowtruth.topologies import Dumbbell

READY = {"wait_for": "body.idle"}
STEPS = {
    "video": [READY, {"click": "#play"}, {"wait": "1s"}],
    "chat": [READY, {"type": {"into": "#text", "words": 9}}, {"click": "#comment"}, {"wait": 0.3}],
}

scenario = Scenario(
    topology=Dumbbell(clients=1, rate="20Mbit", delay="10ms"),
    duration="12s",
    traffic=[
        apps.Browser(
            client="h1",
            tabs=[
                Tab(site="video", services={"pictures": "/picture/", service: "*"}, steps=steps)
                for service, steps in STEPS.items()
            ],
            sites={"video": {"http": "2"}},
            contexts="separate",  # with "shared", both tabs use one connection
        )
    ],
    policy=Policy(
        rules=[
            Rule(service="video", set_class="streaming", limit="1Mbit"),
            Rule(service="chat", set_class="interactive"),
            Rule(service="pictures", set_class="web"),
        ]
    ),
    arms=["none"],
)

if __name__ == "__main__":
    scenario.main()

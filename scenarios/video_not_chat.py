"""Limit a site's video and not its chat, in a real browser.

The arm `model` needs a model that tells services apart. This plays the traffic to train one on:

    flowtruth run video_not_chat --seed 100 --out lesson
    flowtruth train lesson/none/episodes.parquet --label qos_class,service --method stream \
        --out services.model
    flowtruth run video_not_chat --arms none,model --model services.model
"""

from flowtruth import Policy, Rule, Scenario, Tab, apps
from flowtruth.topologies import Dumbbell

SITE = {
    "site": "video",
    "services": {"video": "/media/", "chat": "POST /comment", "browse": "*"},
    "service_classes": {"video": "streaming", "chat": "interactive"},
}
READY = {"wait_for": "body.idle"}
WATCH = [READY, {"click": "#play"}, {"wait": "1s"}]
CHAT = [READY, {"type": {"into": "#text", "words": [3, 20]}}, {"click": "#comment"}, {"wait": 0.4}]

scenario = Scenario(
    topology=Dumbbell(clients=1, rate="10Mbit", delay="10ms"),
    duration="10s",
    traffic=[
        apps.Browser(
            client="h1",
            tabs=[Tab(name="player", steps=WATCH, **SITE), Tab(name="chat", steps=CHAT, **SITE)],
            sites={"video": {"http": "2"}},
            contexts="separate",  # with "shared", both tabs use one connection
            episode_gap="0.3s",
        )
    ],
    policy=Policy(
        rules=[
            Rule(service="video", set_class="streaming", limit="300kbit"),
            Rule(service="chat", set_class="interactive"),
        ]
    ),
    arms=["none"],
)

if __name__ == "__main__":
    scenario.main()

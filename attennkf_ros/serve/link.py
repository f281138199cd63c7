"""The live estimator's topics on the cyclonedds package, under the DDS names that ROS 2 would give them."""

import re
import socket
import time
from collections import deque
from typing import Any
from xml.sax.saxutils import quoteattr

from cyclonedds import builtin
from cyclonedds.core import DDSException, InstanceState, Listener, ReadCondition, SampleState, ViewState, WaitSet
from cyclonedds.domain import Domain, DomainParticipant
from cyclonedds.pub import DataWriter
from cyclonedds.qos import Policy, Qos
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

from attennkf_ros.drivers.messages import MessageInput
from attennkf_ros.drivers.unitree import GO2_STATE
from attennkf_ros.errors import ConfigError
from attennkf_ros.live.freshness import Backlog
from attennkf_ros.live.link import INPUT_DEPTH, OUTPUT_DEPTH, OVERHEARD_DEPTH, SPORT_STATE, STATUS, WAIT_NS
from attennkf_ros.serve.messages import NO_PATH, ROS_SPORT_STATE, TYPES, dds_type_name

# As Unitree's SDKs configure it. It takes the place of CYCLONEDDS_URI, so that no other interface is ever used.
CONFIG = (
    "<CycloneDDS><Domain><General><Interfaces><NetworkInterface name={}/></Interfaces></General>"
    "{}</Domain></CycloneDDS>"
)
# On lo, the SDKs' Cyclone DDS 0.10 and ROS 2 find peers only at well-known ports. Later releases must be told to.
LOCAL_PEERS = (
    "<Discovery><ParticipantIndex>auto</ParticipantIndex><MaxAutoParticipantIndex>32</MaxAutoParticipantIndex>"
    '<Peers><Peer Address="127.0.0.1"/></Peers></Discovery>'
)
RELIABLE = Policy.Reliability.Reliable(max_blocking_time=0)
OUTPUT_QOS = Qos(RELIABLE, Policy.History.KeepLast(OUTPUT_DEPTH))
LATCHED_QOS = Qos(RELIABLE, Policy.History.KeepLast(1), Policy.Durability.TransientLocal)
MAX_ENDPOINTS = 256  # read at one look; the rest wait for the next
FAST_DDS = b"\x01\x0f"  # its vendor ID, with which its GUIDs begin


def dds_topic_name(name: str) -> str:
    """From a name as ROS or Unitree's SDKs write it."""
    plain = re.sub(r"^(/|rt/)", "", re.sub(r"^~/", "attennkf/", name))
    if not re.fullmatch(r"[A-Za-z_]\w*(/[A-Za-z_]\w*)*", plain, re.ASCII):
        raise ConfigError(f"{name!r} is not a topic's name")
    return f"rt/{plain}"


class _Endpoints:
    """Other processes' writers, or their readers."""

    def __init__(self, participant: DomainParticipant, kind: Any) -> None:
        self._announcements, self._own_key = builtin.BuiltinDataReader(participant, kind), participant.guid
        self._alive: dict[int, Any] = {}

    def on(self, topic: str) -> list[Any]:
        for endpoint in self._announcements.take(MAX_ENDPOINTS):
            if endpoint.sample_info.instance_state != InstanceState.Alive:
                self._alive.pop(endpoint.sample_info.instance_handle, None)
            elif endpoint.participant_key != self._own_key:
                self._alive[endpoint.sample_info.instance_handle] = endpoint
        return [endpoint for endpoint in self._alive.values() if endpoint.topic_name == topic]


class DdsLink:
    def __init__(self, interface: str, domain: int) -> None:
        interfaces = [name for _, name in socket.if_nameindex()]
        if interface not in interfaces:
            raise ConfigError(f"there is no interface {interface!r}; this machine has {', '.join(interfaces)}")
        try:
            self._domain = Domain(domain, CONFIG.format(quoteattr(interface), LOCAL_PEERS if interface == "lo" else ""))
        except DDSException:
            raise ConfigError(f"DDS cannot use {interface}: is it up, and has it an IPv4 address?") from None
        self.participant, self.place = DomainParticipant(domain), f"on {interface} in DDS domain {domain}"
        self.writers = _Endpoints(self.participant, builtin.BuiltinTopicDcpsPublication)
        self.readers = _Endpoints(self.participant, builtin.BuiltinTopicDcpsSubscription)

    def topic(self, name: str, dds_type: Any) -> Topic:
        return Topic(self.participant, dds_topic_name(name), dds_type)

    def advertise(self, name: str, kind: str) -> "DdsTopic":
        return (_SportStateTopic if kind == SPORT_STATE else DdsTopic)(self, name, kind)

    def reader(self, topic: Topic, depth: int) -> DataReader:
        """Of other processes' messages. Best effort matches every writer."""
        policies = Policy.Reliability.BestEffort, Policy.History.KeepLast(depth), Policy.IgnoreLocal.Participant
        return DataReader(self.participant, topic, Qos(*policies))


class DdsTopic:
    def __init__(self, link: DdsLink, name: str, kind: str) -> None:
        self._link, self._qos = link, LATCHED_QOS if kind == STATUS else OUTPUT_QOS
        self._topic = link.topic(name, TYPES[kind])
        self.name: str = self._topic.name
        self._reader: Any = None
        self._writer: Any = None
        self.offer(kind != STATUS)  # which is latched, so it waits until we know that it is ours to send

    def offer(self, offered: bool) -> None:
        if not offered:
            self._writer = None
        elif not self._writer:
            self._sample, counts = self._topic.data_type.deserialize(b""), deque([0], maxlen=1)
            listener = Listener(on_publication_matched=lambda _, status: counts.append(status.current_count))
            self._writer, self._counts = DataWriter(self._link.participant, self._topic, self._qos, listener), counts

    def send(self, data: bytes) -> None:
        self._sample.data = data
        self._writer.write(self._sample)

    def count_subscribers(self) -> int:
        return self._counts[0]

    def count_other_publishers(self) -> int:
        return len(self._link.writers.on(self.name))

    def overhear(self, listening: bool) -> list[bytes]:
        self._reader = (self._reader or self._link.reader(self._topic, OVERHEARD_DEPTH)) if listening else None
        samples = self._reader.take(OVERHEARD_DEPTH) if listening else []
        return [sample.data for sample in samples if sample.sample_info.valid_data]


class _SportStateTopic(DdsTopic):
    """The SDKs refuse the ROS form of this message, and ROS 2 on Fast DDS refuses theirs. They come first."""

    def __init__(self, link: DdsLink, name: str, kind: str) -> None:
        super().__init__(link, name, kind)
        self._sdk_form, self._ros_form = self._topic, link.topic(name, ROS_SPORT_STATE)

    def send(self, data: bytes) -> None:
        super().send(data + NO_PATH if self._topic is self._sdk_form else data)

    def overhear(self, listening: bool) -> list[bytes]:
        """This comes with each look at the graph, which is the time to choose the form."""
        writers, readers = self._link.writers.on(self.name), self._link.readers.on(self.name)
        only_fast_dds = {peer.key.bytes[:2] for peer in (*readers, *writers)} == {FAST_DDS}
        if (form := self._ros_form if only_fast_dds else self._sdk_form) is not self._topic:
            self._topic, self._writer, self._reader = form, None, None
            self.offer(True)
        return super().overhear(listening)


class DdsSource:
    """A Go2's LowState."""

    def __init__(self, link: DdsLink, name: str, messages: MessageInput) -> None:
        self._link, self._messages = link, messages
        self._reader = link.reader(link.topic(name, TYPES[GO2_STATE]), INPUT_DEPTH)
        self.topic, self._missing = dds_topic_name(name), list[str]()
        self.fault, self._senders, self._senders_before = "", set[int](), set[int]()
        self._waiter = WaitSet(link.participant)
        self._waiter.attach(ReadCondition(self._reader, SampleState.Any | ViewState.Any | InstanceState.Any))
        self.backlog = Backlog(lambda: self._waiter.wait(0))

    def pump(self) -> None:
        if not self._waiter.wait(WAIT_NS):
            self.backlog.found_empty()
        for sample in self._reader.take():
            if sample.sample_info.valid_data:  # otherwise it says that the publisher has gone
                self._senders.add(sample.sample_info.publication_handle)
                self._messages.on_state(sample.data, time.time())

    def discover(self) -> None:
        several = len(self._senders & self._senders_before) > 1  # at two looks in a row, so not a restart
        self.fault = f"two robots or simulators publish {self.topic} {self._link.place}: stop one" if several else ""
        self._senders, self._senders_before = set(), self._senders
        types, wanted = [writer.type_name for writer in self._link.writers.on(self.topic)], dds_type_name(GO2_STATE)
        self._missing = []
        if not types:
            self._missing = [f"a robot {self._link.place}; a Go2 uses domain 0, and unitree_mujoco domain 1 on lo"]
        elif wanted not in types:
            self._missing = [f"{wanted}, but {self.topic} carries {types[0]}"]

    def awaited(self) -> list[str]:
        return self._missing

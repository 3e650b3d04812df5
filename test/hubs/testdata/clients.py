"""Azure's Python SDK for Event Hubs, on its own AMQP stack. It reaches a port of one's choice over WebSocket."""
import os
import re
import threading
import unittest

from azure.eventhub import EventData, EventHubConsumerClient, EventHubProducerClient

HOST, PORT = re.search(r"sb://([^:/]+):(\d+)", os.environ["HALFWAY_CONNECTION_STRING"]).groups()
KEY = os.environ["HALFWAY_CONNECTION_STRING"].replace(f":{PORT}", "", 1)
OPTIONS = {"eventhub_name": os.environ["HUB"], "custom_endpoint_address": f"sb://{HOST}:{PORT}",
           "connection_verify": os.environ["HALFWAY_CA"], "retry_total": 0}


class SDK(unittest.TestCase):
    def setUp(self):
        self.producer = self.enterContext(EventHubProducerClient.from_connection_string(KEY, **OPTIONS))

    def test_what_is_sent_is_read_from_a_position(self):
        self.assertEqual(self.producer.get_partition_ids(), ["0", "1"])
        second = EventData("two")
        second.properties = {"n": 2}
        self.producer.send_batch([EventData("one"), second], partition_id="0")
        self.assertEqual(self.producer.get_partition_properties("0")["last_enqueued_sequence_number"], 1)
        got, consumer = [], EventHubConsumerClient.from_connection_string(KEY, "$Default", **OPTIONS)
        arrived = threading.Event()

        def note(_, thing):
            got.append(thing)
            arrived.set()

        threading.Thread(target=consumer.receive, args=[note], daemon=True,
                         kwargs={"on_error": note, "partition_id": "0", "starting_position": 0, "owner_level": 1}).start()
        self.assertTrue(arrived.wait(60))
        self.assertEqual((got[0].body_as_str(), got[0].properties, got[0].sequence_number), ("two", {b"n": 2}, 1))

    def test_a_batch_is_limited_by_its_size_alone(self):
        batch = self.producer.create_batch(partition_id="1")
        for n in range(40_000):
            batch.add(EventData(str(n)))
        self.producer.send_batch(batch)
        self.assertEqual(self.producer.get_partition_properties("1")["last_enqueued_sequence_number"], 39_999)


unittest.main()

"""Azure's Python SDK, which reaches a port of one's choice over WebSocket."""
import os
import re
import unittest
from datetime import datetime, timedelta, timezone

from azure.servicebus import NEXT_AVAILABLE_SESSION, ServiceBusClient, ServiceBusMessage
from azure.servicebus.management import ServiceBusAdministrationClient, SqlRuleFilter

CONNECTION_STRING, CA = os.environ["HALFWAY_CONNECTION_STRING"], os.environ["HALFWAY_CA"]
HOST, PORT = re.search(r"sb://([^:/]+):(\d+)", CONNECTION_STRING).groups()


class SDK(unittest.TestCase):
    def setUp(self):
        self.admin = self.enterContext(ServiceBusAdministrationClient.from_connection_string(CONNECTION_STRING))
        self.client = self.enterContext(ServiceBusClient.from_connection_string(
            CONNECTION_STRING.replace(f":{PORT}", "", 1), custom_endpoint_address=f"sb://{HOST}:{PORT}", connection_verify=CA, retry_total=0))

    def next(self, receiver, body):
        (message,) = receiver.receive_messages(max_wait_time=60)
        self.assertEqual(str(message), body)
        return message

    def test_every_settlement(self):
        self.admin.create_queue("q")
        sender, receiver = self.client.get_queue_sender("q"), self.client.get_queue_receiver("q")
        sender.cancel_scheduled_messages(sender.schedule_messages(ServiceBusMessage("never"), datetime.now(timezone.utc) + timedelta(hours=1)))
        sender.send_messages([ServiceBusMessage("a", application_properties={"n": 5})])
        message = self.next(receiver, "a")
        self.assertEqual(message.application_properties, {b"n": 5})
        self.assertLess(message.locked_until_utc, receiver.renew_message_lock(message))
        receiver.abandon_message(message)
        message = self.next(receiver, "a")
        self.assertEqual(message.delivery_count, 1)
        receiver.defer_message(message)
        self.assertEqual([str(m) for m in receiver.peek_messages(5, sequence_number=1)], ["a"])
        (message,) = receiver.receive_deferred_messages(message.sequence_number)
        receiver.dead_letter_message(message, reason="why")
        dead = self.client.get_queue_receiver("q", sub_queue="deadletter")
        message = self.next(dead, "a")
        self.assertEqual(message.dead_letter_reason, "why")
        dead.complete_message(message)
        self.assertEqual(dead.peek_messages(sequence_number=1), [])

    def test_sessions_on_a_filtered_subscription(self):
        self.admin.create_topic("t")
        self.admin.create_subscription("t", "s", requires_session=True)
        self.admin.delete_rule("t", "s", "$Default")
        self.admin.create_rule("t", "s", "big", filter=SqlRuleFilter("total > 100"))
        self.client.get_topic_sender("t").send_messages(
            [ServiceBusMessage(str(n), session_id="one", application_properties={"total": n}) for n in (5, 500)])
        with self.client.get_subscription_receiver("t", "s", session_id=NEXT_AVAILABLE_SESSION) as receiver:
            self.next(receiver, "500")
            receiver.session.set_state(b"state")
            receiver.session.renew_lock()
            self.assertEqual((receiver.session.session_id, receiver.session.get_state()), ("one", b"state"))


unittest.main()

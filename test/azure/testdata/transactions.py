"""Transactions with Qpid Proton, one step at a time."""
import os
import unittest

from proton import Message, symbol
from proton.handlers import TransactionHandler
from proton.reactor import LinkOption
from proton.utils import BlockingConnection


class Outcomes(TransactionHandler):
    last = None

    def on_transaction_declared(self, event):
        self.last = "declared"

    def on_transaction_committed(self, event):
        self.last = "committed"

    def on_transaction_aborted(self, event):
        self.last = "aborted"

    def on_transaction_commit_failed(self, event):
        self.last = "failed"


class Via(LinkOption):
    def __init__(self, destination):
        self.destination = destination

    def apply(self, link):
        link.properties = {symbol("com.microsoft:transfer-destination-address"): self.destination}


class Transactions(unittest.TestCase):
    def setUp(self):
        self.connection = self.connect()
        self.outcomes = Outcomes()

    def connect(self):
        connection = BlockingConnection(f"amqp://{os.environ['ADDRESS']}", timeout=60, user=os.environ["KEY_NAME"],
                                        password=os.environ["KEY_SECRET"], allowed_mechs="PLAIN", allow_insecure_mechs=True)
        self.addCleanup(connection.close)
        return connection

    def expect(self, outcome):
        self.connection.wait(lambda: self.outcomes.last)
        self.assertEqual(self.outcomes.last, outcome)
        self.outcomes.last = None

    def begin(self):
        transaction = self.connection.container.declare_transaction(self.connection.conn, handler=self.outcomes)
        self.expect("declared")
        return transaction

    def send(self, transaction, address, body, **options):
        sender = self.connection.create_sender(address, name=body, **options)
        delivery = transaction.send(sender.link, Message(body=body))
        self.connection.wait(lambda: delivery.settled)

    def assert_holds(self, address, *bodies):
        """Takes all that a queue holds, which is whatever comes before a marker."""
        connection = self.connect()
        connection.create_sender(address).send(Message(body="marker"))
        receiver, found = connection.create_receiver(address), []
        while "marker" not in found:
            found.append(receiver.receive().body)
            receiver.accept()
        receiver.close()
        self.assertEqual(found, [*bodies, "marker"])

    def take_in(self, transaction, body):
        self.connection.create_sender("in").send(Message(body=body))
        receiver = self.connection.create_receiver("in")
        self.assertEqual(receiver.receive().body, body)
        transaction.accept(receiver.fetcher.unsettled.popleft())
        return receiver

    def test_commit_shows_everything_at_once(self):
        transaction = self.begin()
        self.take_in(transaction, "order")
        self.send(transaction, "out", "direct")
        self.send(transaction, "in", "via", options=Via("out"))
        self.assert_holds("out")
        transaction.commit()
        self.expect("committed")
        self.assert_holds("out", "direct", "via")
        self.assert_holds("in")

    def test_abort_returns_what_was_received(self):
        transaction = self.begin()
        self.take_in(transaction, "order")
        self.send(transaction, "out", "never")
        transaction.abort()
        self.expect("aborted")
        self.assert_holds("out")
        self.assert_holds("in", "order")

    def test_a_refused_send_fails_the_commit(self):
        transaction = self.begin()
        self.send(transaction, "out", "never")
        self.send(transaction, "sessions", "lacks a session id")
        transaction.commit()
        self.expect("failed")
        self.assert_holds("out")

    def test_a_lost_connection_rolls_back(self):
        transaction = self.begin()
        self.take_in(transaction, "order")
        self.send(transaction, "out", "never")
        self.connection.close()
        self.assert_holds("out")
        self.assert_holds("in", "order")


unittest.main()

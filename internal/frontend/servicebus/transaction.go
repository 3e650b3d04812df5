package servicebus

import (
	"strconv"
	"time"

	"example.com/halfway/broker"
	"example.com/halfway/internal/amqp"
	"example.com/halfway/internal/fault"
)

const (
	maxTransactions    = 1024 // open on one connection
	transactionTimeout = 2 * time.Minute
	maxControlMessage  = 4 << 10
	transactionCost    = 512 // towards the namespace's memory
)

// transaction is a declared transaction. Client.mu guards it.
type transaction struct {
	work    *broker.Transaction // nil until its first operation, which is after the first credential
	control *amqp.Link
	timer   *time.Timer
	// failure is its first. A client that awaits no answers must not commit a part.
	failure error
	// handBack are abandoned on a rollback, since their receiver takes them as settled.
	// Azure's SDKs, which confirm, keep their locks and can settle by token.
	handBack []lock
}

type lock struct {
	source *broker.Source
	token  broker.Token
}

func (c *Client) attachCoordinator(link *amqp.Link) {
	link.OnDetach(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for id, x := range c.transactions {
			if x.control == link {
				c.takeTransaction(id).rollBack()
			}
		}
	})
	link.Receive(amqp.Terms{MaxMessageSize: maxControlMessage}, func(t *amqp.Transfer) {
		control, err := amqp.ParseControl(t.Payload)
		switch {
		case err != nil:
		case control.Transaction == nil:
			err = c.declare(link, t.Delivery)
		default:
			err = c.discharge(control, t.Delivery)
		}
		if err != nil {
			t.Delivery.Settle(amqp.Verdict(WireError(err)))
		}
	})
}

func (c *Client) declare(control *amqp.Link, delivery amqp.Delivery) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.transactions) >= maxTransactions {
		return fault.New(fault.Quota, "this connection has %d open transactions; finish some", maxTransactions)
	}
	if !c.conn.Reserve(transactionCost) {
		return errNoMemory()
	}
	// Counted, so that a server to which the connection is handed over gives the same ids.
	c.declared++
	id := strconv.FormatUint(c.declared, 10)
	c.transactions[id] = &transaction{control: control, timer: time.AfterFunc(transactionTimeout, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if x := c.takeTransaction(id); x != nil {
			x.rollBack()
		}
	})}
	delivery.Settle(amqp.State{Outcome: amqp.Declared, Transaction: []byte(id)})
	return nil
}

// takeTransaction removes a transaction, if it is open. The caller holds c.mu.
func (c *Client) takeTransaction(id string) *transaction {
	x := c.transactions[id]
	if x != nil {
		x.timer.Stop()
		delete(c.transactions, id)
		c.conn.Release(transactionCost)
	}
	return x
}

func errNoTransaction() error {
	return amqp.Errorf(amqp.UnknownTransaction, "no such transaction is open; one is rolled back after %v, so declare another", transactionTimeout)
}

func (c *Client) discharge(control amqp.Control, delivery amqp.Delivery) error {
	c.mu.Lock()
	x := c.takeTransaction(string(control.Transaction))
	c.mu.Unlock()
	if x == nil {
		return errNoTransaction()
	}
	if control.Fail || x.work == nil {
		x.rollBack()
		delivery.Settle(amqp.Verdict(nil))
		return nil
	}
	err := x.failure
	if err == nil {
		err = x.work.CommitAsync(func(err error) { delivery.Settle(amqp.Verdict(WireError(err))) })
	}
	if err != nil {
		x.rollBack()
		return amqp.Errorf(amqp.TransactionRollback, "the transaction was rolled back: %v", err)
	}
	return nil
}

func (x *transaction) rollBack() {
	if x.work != nil {
		x.work.Rollback()
	}
	for _, l := range x.handBack {
		_ = l.source.SettleAsync(nil, broker.Settlement{Token: l.token, Outcome: broker.Abandon}) // the lock may be gone already
	}
}

// inTransaction runs add, which must not wait, on an open transaction.
func (c *Client) inTransaction(id []byte, add func(*transaction) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	x := c.transactions[string(id)]
	if x == nil {
		return errNoTransaction()
	}
	if x.work == nil {
		x.work = c.broker.Begin()
	}
	err := add(x)
	if x.failure == nil {
		x.failure = err
	}
	return err
}

// transactional is the answer to an operation that was added to a transaction, or could not be.
func transactional(id []byte, err error) amqp.State {
	state := amqp.Verdict(WireError(err))
	state.Transaction = id
	return state
}

package servicebus

import (
	"slices"

	"example.com/halfway/broker"
	"example.com/halfway/broker/message"
	"example.com/halfway/internal/amqp"
	"example.com/halfway/internal/frontend/servicebus/convert"
)

// Disposition implements amqp.Producer.
func (r *receiver) Disposition(sent amqp.Sent, state *amqp.State) {
	settlement, invalid := settlementOf(tokenOf(sent.Tag), state)
	if state.Transaction != nil {
		err := r.client.inTransaction(state.Transaction, func(x *transaction) error {
			if !r.link.Confirmed {
				x.handBack = append(x.handBack, lock{r.source, settlement.Token})
			}
			if invalid != nil {
				return invalid
			}
			return x.work.Settle(r.source, settlement)
		})
		sent.Settle(transactional(state.Transaction, err))
		return
	}
	err := invalid
	if err == nil {
		err = r.source.SettleAsync(func(err error) { sent.Settle(amqp.Verdict(WireError(err))) }, settlement)
	}
	if err != nil {
		sent.Settle(amqp.Verdict(WireError(err)))
	}
}

// settlementOf reads an outcome as Azure does. The result borrows the state's bytes.
func settlementOf(token broker.Token, state *amqp.State) (s broker.Settlement, err error) {
	s = broker.Settlement{Token: token, Outcome: broker.Abandon}
	switch state.Outcome {
	case amqp.Accepted:
		s.Outcome = broker.Complete
	case amqp.Released:
		s.Outcome = broker.Release
	case amqp.Modified:
		if state.UndeliverableHere {
			s.Outcome = broker.Defer
		}
		s.Properties, err = convert.AppendProperties(nil, state.Annotations)
	case amqp.Rejected:
		s.Outcome = broker.DeadLetter
		if state.Error != nil {
			err = readDeadLetter(&s, state.Error)
		}
	case amqp.Declared:
	}
	return s, err
}

func readDeadLetter(s *broker.Settlement, cause *amqp.Error) (err error) {
	if cause.Condition != "com.microsoft:dead-letter" {
		s.Reason, s.Description = cause.Condition, cause.Description
	}
	s.Properties, err = convert.AppendProperties(nil, cause.Info)
	s.Properties = slices.DeleteFunc(s.Properties, func(p message.Property) bool {
		return p.Value.IsNull() && (p.Name == message.DeadLetterReason || p.Name == message.DeadLetterDescription)
	})
	return err
}

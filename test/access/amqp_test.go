package access_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/Azure/go-amqp"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/testbed"
)

// amqpStep is what a connection does once it has shown its credential.
type amqpStep func(context.Context, *amqp.Session, caller) outcome

// overAMQP gives a step with each way to authenticate: a token, and SASL PLAIN.
func overAMQP(name string, rights keys.Rights, step amqpStep) []operation {
	way := func(plain bool) func(world, caller) outcome {
		return func(w world, c caller) outcome {
			ctx, cancel := context.WithTimeout(w.Context(), testbed.Patience)
			defer cancel()
			options := &amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous()}
			address := "amqp://" + w.node.Address
			if c.namespace != "" {
				address, options.TLSConfig = "amqps://"+w.node.Address, w.node.TLS()
				options.TLSConfig.ServerName = c.namespace + ".localhost"
			}
			if plain {
				options.SASLType = amqp.SASLTypePlain(c.key.KeyName, c.key.Secret)
			}
			conn, err := amqp.Dial(ctx, address, options)
			if err != nil {
				return amqpOutcome(err)
			}
			defer conn.Close()
			session, err := conn.NewSession(ctx, nil)
			if err != nil {
				return amqpOutcome(err)
			}
			// A refused token does not stop the step from being tried.
			if !plain && c.token() != "" {
				ask(ctx, session, "$cbs", map[string]any{"operation": "put-token", "name": "sb://localhost/"}, c.token())
			}
			return step(ctx, session, c)
		}
	}
	return []operation{{name: "AMQP " + name, rights: rights, try: way(false)}, {name: "AMQP PLAIN " + name, rights: rights, noToken: true, try: way(true)}}
}

func amqpOutcome(err error) outcome {
	if err == nil {
		return outcome{}
	}
	remote, _ := errors.AsType[*amqp.Error](err)
	if remote != nil && remote.Condition == amqp.ErrCondUnauthorizedAccess || strings.Contains(err.Error(), "SASL PLAIN auth failed") {
		return outcome{fault.Unauthorized, err.Error()}
	}
	return outcome{"failed", err.Error()}
}

func ask(ctx context.Context, session *amqp.Session, address string, properties map[string]any, body any) outcome {
	requests, err := session.NewSender(ctx, address, nil)
	if err != nil {
		return amqpOutcome(err)
	}
	replies, err := session.NewReceiver(ctx, address, nil)
	if err == nil {
		err = requests.Send(ctx, &amqp.Message{Properties: &amqp.MessageProperties{MessageID: "1"}, ApplicationProperties: properties, Value: body}, nil)
	}
	if err != nil {
		return amqpOutcome(err)
	}
	reply, err := replies.Receive(ctx, nil)
	if err != nil {
		return amqpOutcome(err)
	}
	text := fmt.Sprintf("%v %s", reply.ApplicationProperties, reply.Value)
	switch status := cmp.Or(reply.ApplicationProperties["statusCode"], reply.ApplicationProperties["status-code"]); {
	case status == int32(200), status == int32(204):
		return outcome{"", text}
	case status == int32(401):
		return outcome{fault.Unauthorized, text}
	case strings.Contains(text, "lock-lost"), strings.Contains(text, "message-not-found"):
		return outcome{fault.LockLost, text}
	}
	return outcome{"failed", text}
}

func sendTo(address string) amqpStep {
	return func(ctx context.Context, session *amqp.Session, c caller) outcome {
		sender, err := session.NewSender(ctx, c.fill(address), nil)
		if err == nil {
			err = sender.Send(ctx, amqp.NewMessage([]byte("x")), nil)
		}
		return amqpOutcome(err)
	}
}

func receiveFrom(address string, filters ...amqp.LinkFilter) amqpStep {
	return func(ctx context.Context, session *amqp.Session, c caller) outcome {
		_, err := session.NewReceiver(ctx, c.fill(address), &amqp.ReceiverOptions{Filters: filters})
		return amqpOutcome(err)
	}
}

func manage(address, name string, body map[string]any) amqpStep {
	return func(ctx context.Context, session *amqp.Session, c caller) outcome {
		return ask(ctx, session, c.fill(address)+"/$management", map[string]any{"operation": name}, body)
	}
}

func amqpOperations() (all []operation) {
	for _, address := range []string{"@/queue", "@/topic", "@/hub", "@/hub/Partitions/0"} {
		all = append(all, overAMQP("send to "+address, keys.Send, sendTo(address))...)
	}
	for _, address := range []string{"@/queue", "@/queue/$DeadLetterQueue", "@/topic/Subscriptions/s", "@/hub/ConsumerGroups/$Default/Partitions/0"} {
		all = append(all, overAMQP("receive from "+address, keys.Listen, receiveFrom(address))...)
	}
	all = append(all, overAMQP("accept a session", keys.Listen, receiveFrom("@/sessions", amqp.NewLinkFilter("com.microsoft:session-filter", 0x137000000C, "s")))[0])
	for _, subject := range []string{"eventhub", "partition"} {
		all = append(all, overAMQP("read a "+subject, 0, func(ctx context.Context, session *amqp.Session, c caller) outcome {
			return ask(ctx, session, "$management", map[string]any{"operation": "READ", "name": c.fill("@/hub"), "type": "com.microsoft:" + subject, "partition": "0"}, "")
		})...)
	}
	return slices.Concat(all, managementOperations())
}

func managementOperations() (all []operation) {
	message, _ := amqp.NewMessage([]byte("x")).MarshalBinary()
	// One body has the fields of every operation.
	fields := map[string]any{
		"messages": []any{map[string]any{"message": message}}, "sequence-numbers": []int64{99}, "lock-tokens": []amqp.UUID{{1}},
		"from-sequence-number": int64(0), "message-count": int32(1), "disposition-status": "completed", "receiver-settle-mode": uint32(1), "rule-name": "amqp",
		"rule-description": map[string]any{"sql-filter": map[string]any{"expression": "1=1"}},
	}
	inSession := maps.Clone(fields)
	inSession["session-id"] = "other"
	add := func(rights keys.Rights, address string, body map[string]any, names ...string) {
		for _, name := range names {
			ways := overAMQP(name, rights, manage(address, "com.microsoft:"+name, body))
			if strings.HasSuffix(name, "-rule") { // which can succeed only once
				ways = ways[:1]
			}
			all = append(all, ways...)
		}
	}
	add(keys.Send, "@/queue", fields, "schedule-message", "cancel-scheduled-message")
	add(keys.Listen, "@/queue", fields, "peek-message", "renew-lock", "receive-by-sequence-number", "update-disposition", "batch-delete-messages")
	add(keys.Listen, "@/sessions", inSession, "renew-session-lock", "get-session-state", "set-session-state", "get-message-sessions")
	add(keys.Listen, "@/topic/Subscriptions/s", fields, "add-rule", "enumerate-rules", "remove-rule")
	return all
}

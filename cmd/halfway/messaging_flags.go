package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/frontend/rest/schema"
)

// messageFlags describe a message's properties on the command line.
type messageFlags struct {
	system     schema.BrokerProperties
	user       schema.Properties
	ttl, delay time.Duration
}

func (f *messageFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.VarP(propertyFlag{&f.user}, "property", "p", "a user property: a number, true, false or text; NAME:string=5 fixes the type (repeatable)")
	flags.Var(optionalText{&f.system.MessageID}, "id", "the message's id, by which duplicates are detected")
	flags.Var(optionalText{&f.system.SessionID}, "session", "the session that it belongs to")
	flags.Var(optionalText{&f.system.Label}, "label", "its label, which AMQP calls the subject")
	flags.Var(optionalText{&f.system.CorrelationID}, "correlation-id", "the id of the message that it answers")
	flags.Var(optionalText{&f.system.To}, "to", "whom it is meant for")
	flags.Var(optionalText{&f.system.ReplyTo}, "reply-to", "where an answer should go")
	flags.Var(optionalText{&f.system.ReplyToSessionID}, "reply-to-session", "the session that an answer should have")
	flags.Var(optionalText{&f.system.PartitionKey}, "partition-key", "its partition key")
	flags.Var(optionalText{&f.system.ContentType}, "content-type", "the media type of its body")
	durationVar(flags, &f.ttl, "ttl", 0, "how long it lives")
	durationVar(flags, &f.delay, "delay", 0, "keep it from receivers for this long")
	flags.Func("at", "keep it from receivers until this `time`, as in 2030-01-31T08:00:00Z", func(text string) error {
		return f.system.ScheduledAt.UnmarshalText([]byte(text))
	})
	command.MarkFlagsMutuallyExclusive("delay", "at")
}

func (f *messageFlags) message() schema.Message {
	m := schema.Message{BrokerProperties: f.system, UserProperties: f.user}
	if m.BrokerProperties.TimeToLive = f.ttl.Seconds(); f.delay > 0 {
		// The time travels in whole seconds, and must not come early.
		m.BrokerProperties.ScheduledAt = schema.Time(time.Now().Add(f.delay + time.Second - 1).Truncate(time.Second))
	}
	return m
}

// ruleFlags describe a rule on the command line.
type ruleFlags struct {
	filter, action *string
	correlation    *schema.Correlation
	matchNone      bool
}

func (f *ruleFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.Var(optionalText{&f.filter}, "filter", "take the messages for which this `SQL` is true, as in \"colour = 'red' AND size > 3\"")
	flags.Func("match", "take the messages with this `NAME=VALUE`, where NAME may be sys.Label and the like (repeatable)", f.addMatch)
	flags.BoolVar(&f.matchNone, "match-none", false, "take no message")
	flags.Var(optionalText{&f.action}, "action", "change the messages taken with this `SQL`, as in \"SET rush = TRUE; REMOVE note\"")
	command.MarkFlagsMutuallyExclusive("filter", "match", "match-none")
	command.PostRun = func(command *cobra.Command, _ []string) {
		if f.filter != nil && regexp.MustCompile(`^[^']*('[^']*'[^']*)*[=<>]\s*"`).MatchString(*f.filter) {
			fmt.Fprintln(command.ErrOrStderr(), `In a filter, "x" is the property named x. For the text, write 'x'.`)
		}
	}
}

func (f *ruleFlags) hasFilter() bool { return f.filter != nil || f.correlation != nil || f.matchNone }

func (f *ruleFlags) given() bool { return f.hasFilter() || f.action != nil }

func (f *ruleFlags) named(name string) schema.Rule {
	rule := schema.Rule{Name: name, Filter: f.filter, Correlation: f.correlation, MatchNone: f.matchNone}
	if f.action != nil && *f.action != "" {
		rule.Action = f.action
	}
	return rule
}

func (f *ruleFlags) addMatch(text string) error {
	if f.correlation == nil {
		f.correlation = &schema.Correlation{}
	}
	name, value, _ := strings.Cut(text, "=")
	if !strings.HasPrefix(strings.ToLower(name), "sys.") {
		return propertyFlag{&f.correlation.Properties}.Set(text)
	}
	var known []string
	for _, field := range f.correlation.Fields() {
		if known = append(known, "sys."+field.Name); strings.EqualFold(name, "sys."+field.Name) && value != "" {
			*field.Value = value
			return nil
		}
	}
	return fmt.Errorf("give a value that is not empty to one of %s", strings.Join(known, ", "))
}

// optionalText is a flag that tells an empty string from none.
type optionalText struct{ text **string }

func (o optionalText) Set(text string) error { *o.text = &text; return nil }
func (optionalText) String() string          { return "" }
func (optionalText) Type() string            { return "text" }

// propertyFlag is a repeatable NAME=VALUE or NAME:TYPE=VALUE.
type propertyFlag struct{ properties *schema.Properties }

func (p propertyFlag) Set(text string) (err error) {
	name, written, found := strings.Cut(text, "=")
	if !found || name == "" {
		return errors.New("write NAME=VALUE, or NAME:TYPE=VALUE as in zip:string=10115")
	}
	value := schema.GuessValue(written)
	if i := strings.LastIndexByte(name, ':'); i > 0 && schema.IsTypeName(name[i+1:]) {
		value, err = schema.ParseTypedValue(name[i+1:], written)
		name = name[:i]
	}
	(*message.Properties)(p.properties).Set(name, value)
	return err
}

func (propertyFlag) String() string { return "" }
func (propertyFlag) Type() string   { return "NAME=VALUE" }

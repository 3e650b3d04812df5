package admin

import (
	"context"
	"fmt"
	"log/slog"

	"example.com/halfway/broker"
	"example.com/halfway/broker/filter"
	"example.com/halfway/internal/frontend/rest/schema"
)

func rulesOf(subscription *broker.Entity) ([]schema.Rule, error) {
	stored, err := subscription.Rules()
	rules := make([]schema.Rule, len(stored))
	for i, rule := range stored {
		rules[i] = schema.RuleOf(rule.Spec)
	}
	return rules, err
}

// compileRules checks all of a subscription's rules. Its result is not nil.
func compileRules(rules []schema.Rule) ([]filter.Spec, error) {
	specs := make([]filter.Spec, len(rules))
	for i, rule := range rules {
		compiled, err := rule.Compile()
		if err != nil {
			return nil, fmt.Errorf("rule %.60q: %w", rule.Name, err)
		}
		specs[i] = compiled.Spec()
	}
	return specs, broker.CheckRuleNames(specs)
}

// Rules returns a subscription's rules, by name.
func (o Operator) Rules(ctx context.Context, path string) ([]schema.Rule, error) {
	subscription, err := o.find(ctx, schema.Subscription, path, "Rules")
	if err != nil {
		return nil, err
	}
	return rulesOf(subscription)
}

// Rule returns one of a subscription's rules.
func (o Operator) Rule(ctx context.Context, path, name string) (schema.Rule, error) {
	subscription, err := o.find(ctx, schema.Subscription, path, "Rules", name)
	if err != nil {
		return schema.Rule{}, err
	}
	rule, err := subscription.Rule(name)
	return schema.RuleOf(rule.Spec), err
}

// AddRule gives a subscription a rule whose name is new to it.
func (o Operator) AddRule(ctx context.Context, path string, rule schema.Rule) error {
	return o.putRule(ctx, "rule created", path, rule, (*broker.Entity).AddRule)
}

// ReplaceRule replaces the rule of the same name.
func (o Operator) ReplaceRule(ctx context.Context, path string, rule schema.Rule) error {
	return o.putRule(ctx, "rule updated", path, rule, (*broker.Entity).UpdateRule)
}

func (o Operator) putRule(ctx context.Context, event, path string, rule schema.Rule, put func(*broker.Entity, context.Context, filter.Spec) error) error {
	return o.changeRule(ctx, event, path, rule.Name, func(subscription *broker.Entity) error {
		compiled, err := rule.Compile()
		if err != nil {
			return err
		}
		return put(subscription, ctx, compiled.Spec())
	})
}

// DeleteRule removes one of a subscription's rules.
func (o Operator) DeleteRule(ctx context.Context, path, name string) error {
	return o.changeRule(ctx, "rule deleted", path, name, func(subscription *broker.Entity) error { return subscription.RemoveRule(ctx, name) })
}

func (o Operator) changeRule(ctx context.Context, event, path, name string, change func(*broker.Entity) error) error {
	subscription, err := o.find(ctx, schema.Subscription, path, "Rules", name)
	if err == nil {
		err = change(subscription)
	}
	if err == nil {
		o.service.Record(o.grant, event, subscription.Path().String(), slog.String("rule", name))
	}
	return err
}

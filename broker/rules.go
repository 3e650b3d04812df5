package broker

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"example.com/halfway/broker/filter"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
)

// Rule is a subscription's rule. This is also its stored form.
type Rule struct {
	filter.Spec
	CreatedAt time.Time `json:"createdAt"`
}

// namedRule is a compiled Rule.
type namedRule struct {
	key       string
	compiled  *filter.Rule
	createdAt time.Time
}

func (r namedRule) rule() Rule { return Rule{r.compiled.Spec(), r.createdAt} }

func compileRule(rule Rule) (namedRule, error) {
	compiled, err := filter.Compile(rule.Spec)
	return namedRule{names.Fold(rule.Name), compiled, rule.CreatedAt}, err
}

// newRule compiles a copy of spec, whose text may be borrowed from a request.
func newRule(spec filter.Spec) (namedRule, error) {
	var rule Rule
	text, err := json.Marshal(Rule{spec, timeOf(time.Now().UnixMilli())})
	if err == nil {
		err = json.Unmarshal(text, &rule)
	}
	if err != nil {
		return namedRule{}, fault.New(fault.Invalid, "the rule cannot be stored: %w", err)
	}
	return compileRule(rule)
}

// firstRules compiles the rules with which an entity is created.
func firstRules(kind Kind, specs []filter.Spec) ([]namedRule, error) {
	switch {
	case kind != Subscription && len(specs) > 0:
		return nil, fault.New(fault.Invalid, "a %s has no rules; give them to a subscription", kind)
	case kind == Subscription && len(specs) == 0:
		specs = []filter.Spec{{Name: filter.DefaultRuleName}}
	}
	if err := CheckRuleNames(specs); err != nil {
		return nil, err
	}
	rules := make([]namedRule, len(specs))
	for i, spec := range specs {
		var err error
		if rules[i], err = newRule(spec); err != nil {
			return nil, err
		}
	}
	return rules, nil
}

// CheckRuleNames says whether one subscription can have that many rules, with those names.
func CheckRuleNames(specs []filter.Spec) error {
	if len(specs) > MaxRules {
		return errTooManyRules()
	}
	taken := map[string]bool{}
	for _, spec := range specs {
		if taken[names.Fold(spec.Name)] {
			return fault.New(fault.Invalid, "two rules are named %.60s; rename one", spec.Name)
		}
		taken[names.Fold(spec.Name)] = true
	}
	return nil
}

func errTooManyRules() error {
	return fault.New(fault.Quota, "a subscription has at most %d rules; remove or combine some", MaxRules)
}

func (b *Broker) checkRuleBudget(more int) error {
	if limit := 4 * b.config.Limits.Entities; b.rules+more > limit {
		return fault.New(fault.Quota, "the namespace has its limit of %d rules; remove some", limit)
	}
	return nil
}

func (e *Entity) checkSubscription() error {
	if e.kind != Subscription {
		return fault.New(fault.NotAllowed, "%s is a %s; only a subscription has rules", e.path, e.kind)
	}
	return nil
}

func (e *Entity) findRule(name string) (namedRule, error) {
	rule, ok := e.rules[names.Fold(name)]
	if !ok {
		return rule, fault.New(fault.NotFound, "The messaging entity '%s/rules/%.80s' could not be found. Check the rule's name.", e.path, name)
	}
	return rule, nil
}

// Rules returns a subscription's rules, by name.
func (e *Entity) Rules() (rules []Rule, err error) {
	err = e.stageWith(e.enterAnyway, nil, func() error {
		for _, rule := range e.rules {
			rules = append(rules, rule.rule())
		}
		return e.checkSubscription()
	})
	slices.SortFunc(rules, func(x, y Rule) int { return strings.Compare(x.Name, y.Name) })
	return rules, err
}

// Rule returns the rule of that name, in any case, or fault.NotFound.
func (e *Entity) Rule(name string) (rule Rule, err error) {
	err = e.stage(nil, func() error {
		found, err := e.findRule(name)
		if err == nil {
			rule = found.rule()
		}
		return err
	})
	return rule, err
}

// AddRule adds a rule, or returns fault.Conflict if its name is taken.
func (e *Entity) AddRule(ctx context.Context, spec filter.Spec) error {
	rule, err := newRule(spec)
	if err != nil {
		return err
	}
	return e.changeRules(ctx, func() error {
		if _, taken := e.rules[rule.key]; taken {
			return fault.New(fault.Conflict, "%s already has a rule %s; update or remove it, or choose another name", e.path, spec.Name)
		}
		if len(e.rules) >= MaxRules {
			return errTooManyRules()
		}
		if err := e.b.checkRuleBudget(1); err != nil {
			return err
		}
		e.putRule(rule)
		return nil
	})
}

// UpdateRule replaces the rule of the same name in one step.
func (e *Entity) UpdateRule(ctx context.Context, spec filter.Spec) error {
	rule, err := newRule(spec)
	if err != nil {
		return err
	}
	return e.changeRules(ctx, func() error {
		old, err := e.findRule(spec.Name)
		if err == nil {
			rule.createdAt = old.createdAt
			e.unindexRule(old)
			e.putRule(rule)
		}
		return err
	})
}

// RemoveRule removes a rule. A subscription without rules gets no messages.
func (e *Entity) RemoveRule(ctx context.Context, name string) error {
	return e.changeRules(ctx, func() error {
		rule, err := e.findRule(name)
		if err == nil {
			e.unindexRule(rule)
			e.b.group.batch.Delete(e.ruleKey(rule))
		}
		return err
	})
}

func (e *Entity) changeRules(ctx context.Context, change func() error) error {
	if err := e.checkSubscription(); err != nil {
		return err
	}
	done := make(chan error, 1)
	unlock := e.lockRoutes()
	err := e.stage(func(err error) { done <- err }, func() error {
		e.touch()
		return change()
	})
	unlock()
	if err != nil {
		return err
	}
	return await(ctx, done)
}

func (e *Entity) ruleKey(rule namedRule) []byte {
	return append(e.b.keys.numbered(nil, areaDefinitions, e.id), rule.key...)
}

func (e *Entity) putRule(rule namedRule) {
	e.indexRule(rule)
	value, _ := json.Marshal(rule.rule()) // newRule has done it once
	e.b.group.batch.Put(e.ruleKey(rule), value)
}

func (e *Entity) indexRule(rule namedRule) {
	e.rules[rule.key] = rule
	e.topic.routes.index.Add(rule.compiled, e)
	e.countRule(rule, 1)
}

func (e *Entity) unindexRule(rule namedRule) {
	delete(e.rules, rule.key)
	e.topic.routes.index.Remove(rule.compiled, e)
	e.countRule(rule, -1)
}

func (e *Entity) countRule(rule namedRule, change int) {
	e.b.rules += change
	if rule.compiled.Spec().Filter.Correlation != nil {
		e.topic.routes.correlation += change
	} else {
		e.topic.routes.sql += change
	}
}

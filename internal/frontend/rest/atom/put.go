package atom

import (
	"errors"
	"math"
	"net/http"
	"time"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/admin"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/gate"
	"example.com/halfway/internal/keys"
)

// azurePartitions is how many times its stated size a partitioned entity holds on Azure.
const azurePartitions = 16

func (x *exchange) put() error {
	if err := x.operator.MayManage(x.at.path, x.at.suffix()...); err != nil {
		return err
	}
	var description *element
	err := gate.ReadBy(x.w, time.Now().Add(time.Minute), func() (err error) {
		description, err = readEntry(x.r.Body)
		return err
	})
	if err != nil {
		return err
	}
	update := x.r.Header.Get("If-Match") != ""
	if description.XMLName.Local == "RuleDescription" {
		return x.putRule(description, update)
	}
	if x.at.rules {
		return fault.New(fault.Invalid, "this address is a rule's; put a RuleDescription there")
	}
	definition, err := description.definition(x.at.path)
	if err != nil {
		return err
	}
	access, err := description.accessRules()
	if err != nil {
		return err
	}
	if !update {
		entity, err := x.create(definition, access)
		if definition.Kind != schema.Buffer || !errors.Is(err, fault.Conflict) || x.call.Leaf == nil || x.call.Leaf.Kind != schema.Buffer {
			return x.sendEntity(http.StatusCreated, entity, err)
		}
		// A buffer's PUT both creates and updates.
	}
	entity, err := x.update(definition, access)
	return x.sendEntity(http.StatusOK, entity, err)
}

func (x *exchange) create(definition schema.Definition, access []keys.Rule) (schema.Entity, error) {
	if definition.Partitioned != nil && *definition.Partitioned {
		each := *admin.Defaults(definition.Kind).With(definition.Settings).MaxSize
		definition.MaxSize = new(min(each, math.MaxInt64/azurePartitions) * azurePartitions)
	}
	return x.operator.Create(x.r.Context(), definition, access...)
}

// update replaces the settings that Azure's XML can express: one that is left out
// returns to its default, except in a buffer.
func (x *exchange) update(definition schema.Definition, access []keys.Rule) (schema.Entity, error) {
	ctx := x.r.Context()
	defaults := admin.Defaults(definition.Kind)
	for _, field := range defaults.Given() {
		if field.Atom == "" || field.Fixed || definition.Kind == schema.Buffer {
			field.Clear()
		}
	}
	updated, err := x.operator.Update(ctx, definition.Kind, definition.Path, defaults.With(definition.Settings))
	if err == nil {
		err = x.operator.SetAccessRules(ctx, updated, access)
	}
	return updated, err
}

func (x *exchange) putRule(description *element, update bool) error {
	if !x.at.rules {
		return fault.New(fault.NotFound, "there is no subscription to hold a rule at /%s; create it first", x.at.path)
	}
	rule, err := description.rule(x.at.rule)
	if err != nil {
		return err
	}
	if update {
		return x.sendRule(http.StatusOK, rule, x.operator.ReplaceRule(x.r.Context(), x.at.path, rule))
	}
	return x.sendRule(http.StatusCreated, rule, x.operator.AddRule(x.r.Context(), x.at.path, rule))
}

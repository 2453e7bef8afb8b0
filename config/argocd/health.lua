-- Argo CD's health check for every kind of aks-operator.io. Argo CD passes the object as `obj`.

if obj.kind == "AksCredential" then
  return { status = "Healthy", message = "The objects that use a credential report its problems" }
end

local status = obj.status or {}
if status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "Waiting for aks-operator to see this change" }
end

local holds, exportFailure = {}, nil
for _, condition in ipairs(status.conditions or {}) do
  if condition.status == "True" then
    holds[condition.type] = condition
  elseif condition.type == "Exported" then
    exportFailure = condition
  end
end

local function because(health, condition)
  return { status = health, message = condition.reason .. ": " .. (condition.message or "") }
end

if holds.Stalled then
  return because(holds.Stalled.reason == "ApprovalRequired" and "Suspended" or "Degraded", holds.Stalled)
end
if holds.Reconciling then
  return because(holds.Reconciling.reason == "OutsideChangeWindow" and "Suspended" or "Progressing", holds.Reconciling)
end
if not holds.Ready then
  return { status = "Progressing", message = "Waiting for aks-operator to report" }
end
if holds.Ready.reason == "Suspended" or (holds.Ready.reason == "Stopped" and holds.Drifted) then
  return because("Suspended", holds.Ready)
end
if exportFailure then
  return because("Degraded", exportFailure)
end
return because("Healthy", holds.Ready)

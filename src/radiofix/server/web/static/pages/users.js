import { all, api, can, path, user as me } from "../api.js";
import { check, confirmed, dialog, field } from "../forms.js";
import { issueKey, showKeys } from "../keys.js";
import { $, action, badge, h, iconButton, inParts, load, note, table, toast } from "../ui.js";
import { date, sentence } from "../words.js";

const ROLES = { user: "Locates their own devices.", installer: "Surveys sites, and manages administrators.", administrator: "Surveys sites, manages users and watches the server." };
const mayGive = (role) => can(role === "user" ? "users" : "install");
const mayManage = ({ roles }) => can(roles.join() === "user" ? "users" : "install");

const roleFields = (roles) =>
  h("fieldset", h("legend", "Roles"), Object.entries(ROLES).map(([role, help]) => check(sentence(role), "roles", { value: role, help, checked: roles.includes(role), disabled: !mayGive(role) })));
const passwordField = () => field("Temporary password", "password", { required: true, minlength: 8, help: "At least 8 characters. They must change it before they can see their position." });

const add = () =>
  dialog("New account", [field("Name", "name", { required: true }), passwordField(), roleFields([can("users") ? "user" : "administrator"])], {
    verb: "Add account",
    submit: ({ name, password }, data) => api("POST", "/users", { name, password, roles: data.getAll("roles") }),
  });

const setRoles = ({ name, roles }) =>
  dialog(`Roles of ${name}`, roleFields(roles), {
    submit: (_, data) => api("PUT", path`/users/${name}/roles`, { roles: [...roles.filter((role) => !mayGive(role)), ...data.getAll("roles")], was: { roles } }),
  });

const reset = ({ name }) =>
  dialog(`Reset the password of ${name}`, [note("Their position history is erased, their keys are revoked, their devices are unpaired, and they are told.", "warn"), passwordField()], {
    verb: "Reset password",
    danger: true,
    submit: ({ password }) => api("PUT", path`/users/${name}/password`, { password, confirm: true }).then(() => toast("Password reset")),
  });

const remove = ({ name }) => confirmed(`Remove ${name}?`, "Their keys, devices and history go too, for good. Disabling the account would keep them.", "Remove account", () => api("DELETE", path`/users/${name}`));

const setDisabled = ({ name, disabled }) => {
  const submit = () => api("PATCH", path`/users/${name}`, { disabled: !disabled });
  return disabled ? submit() : confirmed(`Disable ${name}?`, "Their password, keys and devices stop working until you enable the account again. Nothing is erased.", "Disable", submit);
};

function keys({ name }) {
  const route = path`/users/${name}/keys`;
  const heading = $("#of-user h2");
  $("#of-user").hidden = false;
  heading.textContent = `Keys of ${name}`;
  heading.focus();
  const show = () => showKeys($("#keys"), route);
  $("#new-key").onclick = action(() => issueKey(route, show, name !== me && "They are told. This key cannot see their position."));
  return show();
}

const thenRefresh = (ask, user) => () => ask(user).then(refresh);

const columns = {
  Name: ({ name, provisional, disabled }) => h("div.row", h("b", name), disabled && badge("Disabled", "bad"), provisional && badge("Temporary password", "warn")),
  Roles: ({ roles }) => roles.map(sentence).join(", "),
  "Since|optional": ({ created }) => h("time", date(created)),
  "|right": (user) =>
    h(
      "div.row.end",
      iconButton("edit", `Roles of ${user.name}`, thenRefresh(setRoles, user)),
      mayManage(user) && [
        iconButton("key", `Keys of ${user.name}`, () => keys(user)),
        user.name !== me && [
          iconButton("undo", `Reset the password of ${user.name}`, thenRefresh(reset, user)),
          iconButton(user.disabled ? "check" : "out", `${user.disabled ? "Enable" : "Disable"} ${user.name}`, thenRefresh(setDisabled, user)),
          iconButton("remove", `Remove ${user.name}`, thenRefresh(remove, user)),
        ],
      ],
    ),
};

const refresh = () => load($("#users"), async () => inParts(await all("/users"), (part) => table(part, columns)));

$("#new").onclick = action(thenRefresh(add));
refresh();

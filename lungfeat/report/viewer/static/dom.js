// Building the page. Strings only ever become text nodes, so IDs and notes cannot become markup.

export const $ = id => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Show the button of a key as on or off.
export function press(key, pressed) {
  document.querySelector(`[data-key="${key}"]`).ariaPressed = pressed;
}

export function warn(message = "") {
  Object.assign($("alert"), { textContent: message, hidden: !message });
}

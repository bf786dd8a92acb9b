// What interrupts: a question, or a short word.

import { h, render } from './dom.js';

const dialog = document.getElementById('dialog');

// ask shows a dialog, and returns whether its action was chosen. The focus begins on the way out, so
// that a second press of Enter agrees to nothing.
export function ask(title, body, action) {
  return new Promise((done) => {
    // The close event is of no use here: it comes a frame later, perhaps after the next click.
    const answer = (agreed) => () => {
      dialog.close();
      done(agreed);
    };
    render(dialog, []);
    render(dialog, [
      h('h2', { id: 'dialog-title' }, title),
      h('div.body', body),
      h('footer',
        h('button', { autofocus: true, onclick: answer(false) }, action ? 'Cancel' : 'Close'),
        action && h('button', { class: action.grave ? 'grave' : 'primary', onclick: answer(true) }, action.label)),
    ]);
    dialog.oncancel = answer(false);
    dialog.showModal();
  });
}

let fading;

export function toast(...content) {
  const place = document.getElementById('toast');
  render(place, h('p', content));
  clearTimeout(fading);
  fading = setTimeout(() => render(place, []), 8000);
}

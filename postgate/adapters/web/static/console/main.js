// Signs in, and shows the page that the address names.

import { enter } from "../site.js";
import { session } from "./api.js";
import { showDeliveries } from "./deliveries.js";
import { listenForKeys } from "./keys.js";
import { showOverview } from "./overview.js";
import { showStory } from "./story.js";

Object.assign(session, await enter());
listenForKeys();

const main = document.querySelector("main");
const [, section, id] = location.pathname.split("/");
if (section === "overview") showOverview(main);
else if (id) showStory(main, id);
else showDeliveries(main);
